"""The code that connects `pirnode` to hardware: main loop, drivers and one package per target."""
