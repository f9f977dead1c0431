Q(/flash)
Q(/flash/lib)
