"""./dev gpu-check: all that a few minutes on a GPU can tell, in one report and one archive.

The checks always run from a kit, a folder that holds all that they need. So they are the same
on the machine that built it and on one that only unpacked it.

command.py and kit.py make the kit. session.py runs its stages, a file each, which write what they
find to a journal (journal.py). report.py and archive.py publish the journal as it grows.
"""
