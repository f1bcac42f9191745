//go:build !unix

package state

// statFile has every file read at each listing.
func statFile(string) fileStatus { return fileStatus{} }
