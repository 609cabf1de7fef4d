"""Data sets. A source says where its images are and what its labels are; it decodes nothing itself."""
