package serving

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http2"

	"github.com/issuerdiscovery/issuer-discovery/test/rawhttp"
)

const (
	requestHead = "GET " + jwksPath + " HTTP/1.1\r\nHost: " + host + "\r\n"
	reviewHead  = "POST " + reviewPath + " HTTP/1.1\r\nHost: " + host + "\r\n"
	// roughMark is in what the clients send, and must be in nothing that the server keeps.
	roughMark = "zqzq"
)

// roughClient misbehaves on a connection, which then stays open. The server may hang up at any point, so
// errors are no failure.
type roughClient struct {
	name string
	// protocol is empty for a client that does its own handshake.
	protocol string
	act      func(conn net.Conn, n int)
}

// tinyHeaders cost the most memory for their size. They are names and values in turn.
func tinyHeaders(count int) (headers []string) {
	for i := range count {
		headers = append(headers, strconv.FormatInt(int64(i), 36), "")
	}
	return headers
}

// tinyFields is the same for HTTP/1.1.
func tinyFields(count int) string {
	var lines strings.Builder
	for field := range slices.Chunk(tinyHeaders(count), 2) {
		lines.WriteString(field[0] + ":\n")
	}
	return lines.String()
}

// trailerNames is about the longest list that fits in 64 KiB. net/http makes a field of each.
func trailerNames() string {
	var names strings.Builder
	for i := range 21_000 {
		// Bytes from 'a' on, but for DEL, may be in a field's value.
		first := byte('a' + i%159)
		second := byte('a' + i/159)
		if first != 0x7f && second != 0x7f {
			names.Write([]byte{first, second, ','})
		}
	}
	return names.String()
}

func filler(size int) string { return strings.Repeat("x", size) }

func sending(text string) func(net.Conn, int) {
	return func(conn net.Conn, n int) {
		_, _ = io.WriteString(conn, strings.ReplaceAll(text, roughMark, roughMark+strconv.Itoa(n)))
	}
}

// greeting offers many protocols, and leaves the handshake unfinished.
func greeting(protocols int) func(net.Conn, int) {
	config := &tls.Config{ServerName: host, NextProtos: append(slices.Repeat([]string{"x"}, protocols), "http/1.1")}
	return func(conn net.Conn, _ int) { _ = tls.Client(deafConn{conn}, config).Handshake() }
}

type deafConn struct{ net.Conn }

func (deafConn) Read([]byte) (int, error) { return 0, io.EOF }

// repeating speaks HTTP/2, and never reads.
func repeating(times int, step func(*rawhttp.HTTP2) error) func(net.Conn, int) {
	return func(conn net.Conn, _ int) {
		client := rawhttp.NewDeafHTTP2(conn, host)
		err := client.CloseWindow()
		for i := 0; i < times && err == nil; i++ {
			err = step(client)
		}
	}
}

// opening opens streams, whose answers can't be sent.
func opening(headers ...string) func(net.Conn, int) {
	return repeating(100, func(client *rawhttp.HTTP2) error {
		_, err := client.Send("GET", jwksPath, headers...)
		return err
	})
}

func resetting(headers ...string) func(net.Conn, int) {
	return repeating(200, func(client *rawhttp.HTTP2) error {
		stream, _ := client.Send("GET", jwksPath, headers...)
		return client.Write(func(f *http2.Framer) error { return f.WriteRSTStream(stream, http2.ErrCodeCancel) })
	})
}

func stalling(headers ...string) func(net.Conn, int) {
	return repeating(1, func(client *rawhttp.HTTP2) error {
		_, err := client.Begin("GET", "/", headers...)
		return err
	})
}

func roughHTTP1Clients() []roughClient {
	// net/http refuses that Expect by itself.
	trailers := "Transfer-Encoding: chunked\r\nExpect: else\r\nTrailer: " + trailerNames() + "\r\n"
	largeHeaders := tinyFields(95) + "Padding: " + filler(64_000)
	return []roughClient{
		{"silence", "", sending("")},
		{"a stalled handshake", "", sending("\x16\x03\x01\x40\x00\x01\x00\xff\x00" + filler(16000))},
		{"a long hello", "", greeting(8000)},
		{"an oversized hello", "", greeting(31_000)},
		{"plain HTTP", "", sending("GET /" + roughMark + " HTTP/1.1\r\n\r\n")},
		{"unknown protocols", "", func(conn net.Conn, _ int) {
			_ = tls.Client(conn, &tls.Config{ServerName: host, NextProtos: []string{filler(255), "panic serving " + roughMark}}).Handshake()
		}},
		{"made-up requests", "http/1.1", sending(fmt.Sprintf("%[1]s /%[1]s HTTP/1.1\r\nHost: %[1]s\r\n\r\n%[1]s\r\n\r\n", roughMark))},
		{"stalled large headers", "http/1.1", sending(requestHead + largeHeaders)},
		{"stalled tiny fields", "http/1.1", sending(requestHead + tinyFields(13000))},
		{"tiny fields behind a request", "http/1.1", sending(requestHead + "\r\n" + requestHead + tinyFields(450) + largeHeaders)},
		{"oversized headers", "http/1.1", sending(requestHead + "Padding: " + filler(100<<10))},
		{"a stalled review", "http/1.1", sending(reviewHead + largeHeaders + "\r\nContent-Length: 81000\r\n\r\n" + filler(80_000))},
		{"many trailers", "http/1.1", sending(reviewHead + trailers + "\r\n")},
		{"a large body", "http/1.1", sending(reviewHead + "Transfer-Encoding: chunked\r\n\r\nfffffff\r\n" + filler(1<<20))},
		{"unread answers", "http/1.1", sending(strings.Repeat(requestHead+"\r\n", 600))},
	}
}

func roughHTTP2Clients() []roughClient {
	// Each repeat takes one byte to send, and net/http joins them into one header.
	cookies := slices.Repeat([]string{"cookie", filler(3900)}, 16)
	// net/http refuses a Connection field by itself.
	trailers := []string{"trailer", trailerNames(), "connection", "close"}
	return []roughClient{
		{"h2 with no greeting", "h2", sending("")},
		{"h2 stalled headers", "h2", stalling(append(tinyHeaders(900), "padding", filler(30<<10))...)},
		{"h2 stalled tiny fields", "h2", stalling(tinyHeaders(1900)...)},
		{"h2 endless headers", "h2", stalling(tinyHeaders(20000)...)},
		{"h2 unread answers", "h2", opening(cookies...)},
		{"h2 unread answers to tiny fields", "h2", opening(tinyHeaders(1900)...)},
		{"h2 unread refusals", "h2", opening(append(cookies, cookies[:6]...)...)},
		{"h2 unread refusals of many trailers", "h2", opening(trailers...)},
		{"h2 stalled reviews", "h2", repeating(16, func(client *rawhttp.HTTP2) error {
			stream, err := client.Send("POST", reviewPath, cookies...)
			for i := 0; i < 4 && err == nil; i++ {
				err = client.Write(func(f *http2.Framer) error { return f.WriteData(stream, false, make([]byte, 1000)) })
			}
			return err
		})},
		{"h2 resets", "h2", resetting(cookies...)},
		{"h2 resets of tiny fields", "h2", resetting(tinyHeaders(1900)...)},
		{"h2 stalled headers, and then streams", "h2", func(conn net.Conn, n int) {
			if n%64 > 0 {
				stalling(tinyHeaders(1900)...)(conn, n)
				return
			}
			// These take their turn last, once the others hold all that they can.
			client := rawhttp.NewDeafHTTP2(conn, host)
			err := client.CloseWindow()
			time.Sleep(3 * time.Second)
			for i := 0; i < 100 && err == nil; i++ {
				_, err = client.Send("GET", jwksPath, trailers...)
			}
		}},
		{"h2 unread pings", "h2", repeating(12000, func(client *rawhttp.HTTP2) error {
			return client.Write(func(f *http2.Framer) error { return f.WritePing(false, [8]byte{}) })
		})},
	}
}

func roughClients() []roughClient { return append(roughHTTP1Clients(), roughHTTP2Clients()...) }
