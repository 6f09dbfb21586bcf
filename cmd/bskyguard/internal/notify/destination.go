package notify

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"strings"
	"sync"

	"github.com/nicholas-fedor/shoutrrr"
	"github.com/nicholas-fedor/shoutrrr/pkg/router"
	"github.com/nicholas-fedor/shoutrrr/pkg/types"
)

// scheme is the one part of a URL that is sure to hold no token.
var scheme = regexp.MustCompile(`^[A-Za-z+]{1,20}://`)

// A Destination is a shoutrrr URL. The URL holds a token, and shoutrrr's errors
// quote it, so neither leaves this type.
type Destination struct {
	// Account is the handle or DID that it is for, or "" if it is for all.
	Account string

	name string
	url  string

	mu     sync.Mutex // held while it sends, since each account has a Run of its own
	router sender     // nil until the service has been reached
}

type sender interface {
	Send(message string, params *types.Params) []error
}

// Parse returns the destination of each URL, which may follow "ACCOUNT=".
func Parse(urls []string) ([]*Destination, error) {
	var all []*Destination
	seen := map[string]bool{}
	for i, url := range urls {
		if seen[url] {
			continue
		}
		seen[url] = true
		d := &Destination{name: fmt.Sprintf("URL %d", i+1), url: url}
		if account, rest, ok := strings.Cut(url, "="); ok && !strings.Contains(account, "/") {
			d.Account, d.url = strings.TrimPrefix(account, "@"), rest
		}
		if s := scheme.FindString(d.url); s != "" {
			d.name += " (" + s + ")"
		}
		// Some services log in at this point, and one that is down is tried again later.
		switch err := d.connect(); {
		case errors.Is(err, router.ErrUnknownService):
			return nil, fmt.Errorf("%s names no service of shoutrrr's; write it as ntfy://ntfy.sh/TOPIC, or as generic+https://HOST/PATH for a webhook", d.name)
		case err != nil && !errors.As(err, new(*net.OpError)):
			return nil, fmt.Errorf("%s is not in the form that shoutrrr takes for that service", d.name)
		}
		all = append(all, d)
	}
	return all, nil
}

func (d *Destination) connect() error {
	if d.router != nil {
		return nil
	}
	r, err := shoutrrr.CreateSenderWithOptions(types.SenderOptions{}, d.url)
	if err == nil {
		d.router = r
	}
	return err
}

// send returns an error that is fit for a log.
func (d *Destination) send(message string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	err := d.connect()
	if err == nil {
		err = errors.Join(d.router.Send(message, nil)...)
	}
	if e, ok := errors.AsType[*net.OpError](err); ok {
		return fmt.Errorf("the connection failed: %w", e.Err)
	} else if errors.Is(err, router.ErrServiceTimeout) {
		return errors.New("the service did not answer in time")
	} else if err != nil {
		return errors.New("the service did not take the message")
	}
	return nil
}
