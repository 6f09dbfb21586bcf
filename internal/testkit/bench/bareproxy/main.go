// Bareproxy is what the gateway's reads are compared with: an
// httputil.ReverseProxy in a process of its own. It forwards to the URL that it
// is given, and prints the one that it listens on.
package main

import (
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
)

func main() {
	target, err := url.Parse(os.Args[len(os.Args)-1])
	if err != nil {
		log.Fatal(err)
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("http://" + l.Addr().String())
	log.Fatal(http.Serve(l, httputil.NewSingleHostReverseProxy(target)))
}
