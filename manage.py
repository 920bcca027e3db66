#!/usr/bin/env python
from studysite.cli import main

if __name__ == "__main__":
    main()
