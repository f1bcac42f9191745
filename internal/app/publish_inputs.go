package app

import (
	"fmt"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/filewatch"
)

// inputFile is a file as it was when a single run of publish began.
type inputFile struct {
	path  string
	first filewatch.Sight
}

type inputFiles []inputFile

func statFiles(paths []string) inputFiles {
	var inputs inputFiles
	for _, path := range paths {
		inputs = append(inputs, inputFile{path: path, first: filewatch.Look(path)})
	}
	return inputs
}

func (inputs inputFiles) checkUnchanged() error {
	for _, file := range inputs {
		if file.first.WasWritten(file.path) {
			return fmt.Errorf("%s has changed since this run began, and may revoke more keys; run publish again", file.path)
		}
	}
	return nil
}
