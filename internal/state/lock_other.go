//go:build !unix

package state

func lockDirectory(string) (unlock func()) { return func() {} }
