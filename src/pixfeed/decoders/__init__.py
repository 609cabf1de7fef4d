"""From where a sample is stored to its size and its pixels.

A source says where its images are (`locations`). `Inputs` reads their headers, so that the steps can be planned, and a
back end later has the needed window of each decoded. `protocol` says what a decoder is, and `registry` lists them.
"""
