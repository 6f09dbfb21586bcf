// Package modeltest holds a model-based test of sending once. Two clients with
// their own clocks share one ledger, and whatever their sends, deletes, faults
// and restarts:
//
//   - nothing is stored twice, unless the agent asked for a further copy
//   - a caller who follows the error's advice never causes a second copy
//   - a call that returned success has its own record, and that record is there
//   - what was deleted stays deleted
//   - a like leaves exactly one record
//   - the ledger agrees with the PDS, and nothing is stored unsealed
//   - no stored record names a URI or CID that is not stored, and no post goes without its gate
//   - batches keep within the budget, and the budget refills
package modeltest
