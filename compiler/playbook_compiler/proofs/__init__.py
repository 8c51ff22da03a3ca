"""Proofs about rules. docs/proofs.md says what is proved and what is assumed.

Behaviour -> Question -> guess | witness encoding -> real evaluator -> Witness
                      -> proof encoding -> impossible, or else unknown
"""
