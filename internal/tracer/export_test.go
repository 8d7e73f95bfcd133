//go:build linux && (amd64 || arm64)

package tracer

import "maps"

// WithoutClockStops has the workers that run starts make their waits and read their clocks without a stop.
func WithoutClockStops(run func()) {
	whole, others, clock := workerFilter, maps.Clone(rules), clockRules()
	defer func() { workerFilter = whole }()
	maps.DeleteFunc(others, func(nr uint64, r rule) bool { return r.waits || clock[nr].handle != nil })
	filter := encode(buildFilter(others, true))
	workerFilter = func() []byte { return filter }
	run()
}
