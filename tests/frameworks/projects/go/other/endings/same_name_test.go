package endings

import "testing"

func TestPass(t *testing.T) {}
