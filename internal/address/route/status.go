package route

import "net/http"

// StatusWriter notes the status code that a handler answers with.
type StatusWriter struct {
	http.ResponseWriter
	// Code is 0 until the handler calls WriteHeader.
	Code int
}

// WriteHeader implements http.ResponseWriter.
func (w *StatusWriter) WriteHeader(code int) {
	w.Code = code
	w.ResponseWriter.WriteHeader(code)
}
