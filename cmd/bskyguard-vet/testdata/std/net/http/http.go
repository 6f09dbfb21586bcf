// Package http stands in for the standard one.
package http

const MethodGet, MethodPost = "GET", "POST"

type (
	Request      struct{}
	Response     struct{}
	RoundTripper interface {
		RoundTrip(*Request) (*Response, error)
	}
	Transport struct{ RoundTripper }
	Client    struct {
		Transport RoundTripper
		Timeout   int
	}
)

var (
	DefaultClient                 = &Client{}
	DefaultTransport RoundTripper = &Transport{}
)

func HandleFunc(pattern string, handler func())                                     {}
func NewRequest(method, url string, body any) (*Request, error)                     { return nil, nil }
func NewRequestWithContext(ctx any, method, url string, body any) (*Request, error) { return nil, nil }
func Post(url, contentType string, body any) (*Response, error)                     { return nil, nil }

func (r *Request) WithContext(ctx any) *Request                           { return r }
func (*Client) Do(*Request) (*Response, error)                            { return nil, nil }
func (*Client) Post(url, contentType string, body any) (*Response, error) { return nil, nil }
