"""Objects in remote stores, through fsspec. It knows nothing of images.

`urls` says what an object is, and `errors` what can go wrong; both are light. The rest load asyncio and fsspec, so
import them on use: `reading`, `listing` and `writing` have the calls, which `retrying` repeats over a `transport`.
"""
