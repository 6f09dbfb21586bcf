package home

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/password"
)

const settingsFile = "accounts.json"

// Settings are what serve runs on.
type Settings struct {
	OwnerURL string    `json:"ownerUrl,omitempty"` // at which a phone reaches the page
	Accounts []Account `json:"accounts"`
}

// An Account is one that was set up.
type Account struct {
	DID         syntax.DID     `json:"did"`
	Handle      string         `json:"handle"` // as it was then
	Host        string         `json:"host"`   // to log in at
	PDS         string         `json:"pds"`
	AppPassword string         `json:"appPassword"`
	Agent       password.Agent `json:"agent"`
	Policy      string         `json:"policy"` // a file in the folder
}

// Is reports whether name is the account's handle or its DID.
func (a Account) Is(name string) bool {
	return name == a.DID.String() || strings.EqualFold(name, a.Handle)
}

// SettingsFile returns the file that changes when the settings do.
func (d Dir) SettingsFile() string { return d.path(settingsFile) }

// PolicyFile returns the path of an account's policy.
func (d Dir) PolicyFile(a Account) string { return d.path(a.Policy) }

// Settings returns them as they now are.
func (d Dir) Settings() (Settings, error) {
	s, err := read[Settings](d, settingsFile)
	for i, a := range s.Accounts {
		if a.DID == "" || a.Host == "" || a.PDS == "" || a.AppPassword == "" || a.Policy == "" || a.Agent.Hash == "" || a.Agent.TokenKey == "" {
			return Settings{}, fmt.Errorf("account %d in %s lacks a field; delete it there, and run setup again", i+1, d.SettingsFile())
		}
	}
	return s, err
}

// SetOwnerURL records where a phone reaches the page.
func (d Dir) SetOwnerURL(ctx context.Context, address string) error {
	return update(ctx, d, settingsFile, func(s *Settings) error {
		s.OwnerURL = address
		return nil
	})
}

// PolicyName returns what the Policy of an account is to be, given those that there are.
func PolicyName(all []Account, a Account) string {
	name := "policies/" + a.Handle + ".toml"
	for _, kept := range all {
		if kept.DID == a.DID {
			return kept.Policy
		}
		if kept.Policy == name { // The handle was that account's when it was set up.
			name = fmt.Sprintf("policies/%s-%.8s.toml", a.Handle, password.Hash(a.DID.String()))
		}
	}
	return name
}

// Add records an account. One that is there already keeps its Agent.
func (d Dir) Add(ctx context.Context, a Account) (isNew bool, err error) {
	err = update(ctx, d, settingsFile, func(s *Settings) error {
		i := slices.IndexFunc(s.Accounts, func(kept Account) bool { return kept.DID == a.DID })
		if isNew = i < 0; isNew {
			s.Accounts = append(s.Accounts, a)
			return nil
		}
		a.Agent = s.Accounts[i].Agent
		s.Accounts[i] = a
		return nil
	})
	return isNew, err
}

// Remove forgets an account and its passwords. Its policy file stays.
func (d Dir) Remove(ctx context.Context, did syntax.DID) error {
	return update(ctx, d, settingsFile, func(s *Settings) error {
		s.Accounts = slices.DeleteFunc(s.Accounts, func(a Account) bool { return a.DID == did })
		return nil
	})
}

// ReplacePolicy writes a policy file. If there was a different one, it returns the path
// of a copy of that.
func ReplacePolicy(path string, policy []byte) (backup string, err error) {
	old, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	case err != nil, bytes.Equal(old, policy):
		return "", err
	default:
		backup = fmt.Sprintf("%s.until-%s-%.8s", path, time.Now().Format(time.DateOnly), password.Hash(string(old)))
		err = Replace(backup, old)
	}
	if err != nil {
		return "", err
	}
	return backup, Replace(path, policy)
}
