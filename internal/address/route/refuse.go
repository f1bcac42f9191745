package route

import "net/http"

// Refuse answers with an error that no cache keeps and that repeats nothing from the request.
// It returns code.
func Refuse(w http.ResponseWriter, code int) int {
	w.Header().Set("Cache-Control", "no-store")
	message := http.StatusText(code)
	switch code {
	case http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	case http.StatusRequestHeaderFieldsTooLarge:
		message += ": the limits are 64 KiB and 100 fields"
	}
	http.Error(w, message, code)
	return code
}
