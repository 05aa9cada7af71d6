"""Reading and editing the native code in a wheel."""
