"""What must never change. These are the only tests whose expected values came from the code under test.

A failure here means that users' runs or files would break: mend the code, and leave the pinned files as they are.
"""
