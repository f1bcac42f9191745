//go:build !unix

package filewatch

import (
	"io/fs"
	"os"
)

type fileID struct{ info fs.FileInfo }

func (id fileID) equal(other fileID) bool { return os.SameFile(id.info, other.info) }

func stat(path string) stamp {
	info, err := os.Stat(path)
	if err != nil {
		return stamp{}
	}
	return stamp{id: fileID{info}, size: info.Size(), modified: info.ModTime().UnixNano(), mode: uint32(info.Mode()), exists: true}
}
