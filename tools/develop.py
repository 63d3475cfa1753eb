"""Points the Python that runs this at a built package, for `import bitwright` and the command: develop.py FOLDER."""

import sys
import sysconfig
from pathlib import Path

if __name__ == "__main__":
    Path(sysconfig.get_path("purelib"), "bitwright-develop.pth").write_text(f"{Path(sys.argv[1]).resolve()}\n")
    command = Path(sysconfig.get_path("scripts"), "bitwright")
    command.write_text(f"#!{sys.executable}\nfrom bitwright.__main__ import main\n\nraise SystemExit(main())\n")
    command.chmod(0o755)
