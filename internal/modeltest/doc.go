// Package modeltest holds a model-based test of sending once. Whatever the
// sends, faults and restarts of two clients on one ledger:
//
//   - nothing is stored twice, unless the agent asked again after it was sent
//   - nothing is stored unsealed
//   - every item that is called sent is on the PDS
//   - nothing on the PDS is called failed, or anything else that says NOT SENT
package modeltest
