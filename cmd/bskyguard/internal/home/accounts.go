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
	Policy      string         `json:"policy"` // its path; in the file, from the folder
}

// String returns the account's handle.
func (a Account) String() string { return a.Handle }

// Find returns the account with a handle or a DID.
func (s Settings) Find(name string) (Account, error) {
	for _, a := range s.Accounts {
		if name == a.DID.String() || strings.EqualFold(name, a.Handle) {
			return a, nil
		}
	}
	return Account{}, Fault(name + " has not been set up; bskyguard accounts list shows what has")
}

// SettingsFile returns the file that changes when the settings do.
func (d Dir) SettingsFile() string { return d.path(settingsFile) }

// Settings returns them as they now are.
func (d Dir) Settings() (Settings, error) {
	s, err := read[Settings](d, settingsFile)
	for i, a := range s.Accounts {
		if a.DID == "" || a.Host == "" || a.PDS == "" || a.AppPassword == "" || a.Policy == "" || a.Agent.Hash == "" || a.Agent.TokenKey == "" {
			return Settings{}, Fault(fmt.Sprintf("account %d in %s lacks a field; delete it there, and run setup again", i+1, d.SettingsFile()))
		}
		s.Accounts[i].Policy = d.path(a.Policy)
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

// PolicyFile returns what the Policy of an account is to be, given the accounts that there are.
func (d Dir) PolicyFile(s Settings, a Account) string {
	if kept, err := s.Find(a.DID.String()); err == nil {
		return kept.Policy
	}
	path := d.path("policies/" + a.Handle + ".toml")
	// The handle may have been another account's when that was set up.
	if slices.ContainsFunc(s.Accounts, func(other Account) bool { return other.Policy == path }) {
		return d.path(fmt.Sprintf("policies/%s-%.8s.toml", a.Handle, password.Hash(a.DID.String())))
	}
	return path
}

// Add records an account, and returns a new password for its agent. An account that
// is there already keeps its Agent, and the password is then "".
func (d Dir) Add(ctx context.Context, a Account) (agentPassword string, err error) {
	if a.Policy, err = filepath.Rel(string(d), a.Policy); err != nil {
		return "", err
	}
	err = update(ctx, d, settingsFile, func(s *Settings) error {
		i := slices.IndexFunc(s.Accounts, func(kept Account) bool { return kept.DID == a.DID })
		if i < 0 {
			agentPassword, a.Agent = password.Generate(a.DID)
			s.Accounts = append(s.Accounts, a)
			return nil
		}
		a.Agent = s.Accounts[i].Agent
		s.Accounts[i] = a
		return nil
	})
	return agentPassword, err
}

// Remove forgets the account with a handle or a DID, and returns it. Its policy file stays.
func (d Dir) Remove(ctx context.Context, name string) (removed Account, err error) {
	err = update(ctx, d, settingsFile, func(s *Settings) (err error) {
		removed, err = s.Find(name)
		s.Accounts = slices.DeleteFunc(s.Accounts, func(a Account) bool { return a == removed })
		return err
	})
	removed.Policy = d.path(removed.Policy)
	return removed, err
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
