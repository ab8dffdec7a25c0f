"""Certification: the trusted `checker`, the untrusted `provers`, and a module for each kind of claim.

A kind of claim, such as `borders` or `transversals`, has a module with its public function, its verifier and the text
of its verdict. Every kind passes its check to `certificate.decide_claim`, which explains a failure or saves the proof.
`directory._get_fields` has each kind's fields in `certificate.json`, and `verify.VERIFIERS` lists the verifiers.
"""
