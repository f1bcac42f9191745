package app

import (
	"fmt"
	"os"
)

// inputFile is a file as it was when a single run of publish began.
type inputFile struct {
	path  string
	first fileVersion
}

type inputFiles []inputFile

// fileVersion is zero for a file that isn't there.
type fileVersion struct {
	modified int64
	size     int64
}

func statFile(path string) fileVersion {
	info, err := os.Stat(path)
	if err != nil {
		return fileVersion{}
	}
	return fileVersion{modified: info.ModTime().UnixNano(), size: info.Size()}
}

func statFiles(paths []string) inputFiles {
	var inputs inputFiles
	for _, path := range paths {
		inputs = append(inputs, inputFile{path: path, first: statFile(path)})
	}
	return inputs
}

func (inputs inputFiles) checkUnchanged() error {
	for _, file := range inputs {
		if statFile(file.path) != file.first {
			return fmt.Errorf("%s has changed since this run began, and may revoke more keys; run publish again", file.path)
		}
	}
	return nil
}
