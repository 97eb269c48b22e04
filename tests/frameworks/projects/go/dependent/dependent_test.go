package dependent

import (
	"testing"

	"example.test/shop/broken"
)

func TestTotal(t *testing.T) { _ = broken.Total }
