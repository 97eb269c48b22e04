//go:build integration

package endings

import "testing"

func TestTagged(t *testing.T) {}
