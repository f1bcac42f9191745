package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/issuerdiscovery/issuer-discovery/internal/render"
)

// revocationsField finds revokedKeyIDs, or the chart's revokedKeysConfigMap, as a name at any depth of JSON.
var revocationsField = regexp.MustCompile(`(?i)"(revoked[_-]?(?:key[_-]?ids?|keys[_-]?config[_-]?map))"\s*:`)

// CheckExtraMetadata also refuses a setting that has slipped under extraMetadata, where it would have no effect but to be published.
func CheckExtraMetadata(metadata map[string]json.RawMessage) error {
	settings := append(entryFields(), templateFields()...)
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(metadata)) {
		var setting string
		if slices.ContainsFunc(settings, func(field string) bool { return strings.EqualFold(field, name) }) {
			setting = name
		} else if found := revocationsField.FindStringSubmatch(fmt.Sprintf("%q:%s", name, metadata[name])); found != nil {
			setting = found[1]
		}
		if setting != "" {
			errs = append(errs, fmt.Errorf("%.80q is a setting, and as extra metadata it would only be published; "+
				"move it out of the extra metadata, in YAML by indenting it less, or give the metadata another name", setting))
		}
	}
	return errors.Join(append(errs, render.Check(render.Description{ExtraMetadata: metadata}))...)
}
