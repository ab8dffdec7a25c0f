"""Provers, which are not trusted.

A prover takes a gap formula without an empty clause. It yields an LRAT refutation as `StepChunks`, or raises
`CounterexampleError` with a model.
`branching` instead gives the steps of the proof of a minimum.
"""
