// Package app assembles commands from their options: serve, publish, validate, and the two that edit a store.
//
// A caller fills in [ServeOptions] or [PublishOptions], and takes three steps:
//
//	options.Complete()                // Set what the other options imply, if any do.
//	server, err := options.Validate() // Read the files and report every mistake, but open no port and write nothing.
//	err = server.Run(ctx)
//
// Start reading at serve.go. Each option stands for a flag, and errors name that flag.
package app

import (
	"context"
	"slices"
)

// GivenFlags names the flags that were on the command line, in their order there. Some flags are a mistake
// in some modes even with their default value, which the options alone can't show.
type GivenFlags []string

// Has takes a name without its dashes.
func (g GivenFlags) Has(name string) bool { return slices.Contains(g, name) }

// worker runs in the background until its context is done.
type worker = func(context.Context)
