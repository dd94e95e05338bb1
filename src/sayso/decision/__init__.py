"""Every change of a request, as a pure function of that request, its facts and the time.

Nothing here reads a store or a clock. The service loads, asks here, and saves the `Change` that it gets.
"""
