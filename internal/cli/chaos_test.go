package cli

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestProgressHasABarAndAnEstimate(t *testing.T) {
	assert.Equal(t, "[------------------------] 1 of 44 runs with 1 fault(s)", progressLine(1, 1, 44, 0))
	assert.Equal(t, "[######------------------] 11 of 44 runs with 2 fault(s), about 33s left", progressLine(2, 11, 44, 10*time.Second))
}
