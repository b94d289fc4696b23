"""The state that Python objects hold, as JSON and bytes, and the way back into live objects.

Numbers, text, arrays, containers, generators and the attributes of users' objects are kept, with
what refers to what. Anything else, such as a simulator's handle, is *opaque*: it stays as the live
object has it, and a checksum says whether that is the same. Unlike a pickle, a snapshot cannot
name code to call when it is read.
"""
