//go:build !unix

package atomicfile

import "os"

func giveToOwnerOf(string, *os.File) {}
