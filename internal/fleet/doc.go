// Package fleet runs a changing list of issuers, and routes each request to one. For each issuer it joins sources, a keyring, a
// stored record and a handler.
//
// Call [New], then [Fleet.Start] with the first issuers, then [Fleet.Run]. Give each later change to [Fleet.Apply], and the
// revocation list to [Fleet.Revoke].
//
// fleet.go has the type. The other files go by what happens:
//
//	an edit        apply.go, then issuer.go and keyring.go, then snapshot.go
//	a record       assign.go gives it to an issuer, with assign_queue.go, mentions.go and source_counts.go as its indexes
//	a request      http.go and serving.go; ended.go for an issuer that has ended
//	a review       signer.go; sharing.go, groups.go and seniority.go for clusters that share an iss
//	a revocation   revocations.go
//	a removal      removals.go and objects.go, then sweep.go, then forget.go; membership.go says which fleet's it is
//	a start        run.go and stores.go; replica.go takes in what the stores hold
//	a report       status.go, metrics.go, conflicts.go, recording.go and history.go
//	publish        copies.go has what only it asks for
//
// What can be decided with no I/O and no lock is in a package below this one: identity, ending and keyowner.
package fleet
