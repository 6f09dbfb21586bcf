// Package bench holds the benchmarks behind docs/performance.md, and tests of
// the properties that those figures rest on. Run them with scripts/bench.
package bench
