"""The ways to clock a warm call.

A timer is a module that protocol/catalog.py names. It defines a subclass of `Timer` as `TIMER`.
"""
