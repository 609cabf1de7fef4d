"""Steps that need finished pixels: users' own code, and those that mix a batch's samples."""
