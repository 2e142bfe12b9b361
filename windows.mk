# The tests of the command line and the server on Windows CPython, under Wine. The Makefile includes this file.

WINDOWS := $(CURDIR)/build/windows
# The oldest that is supported: it has the smallest stack, and another release of pygls.
WINDOWS_VERSION ?= 3.10
WINDOWS_PYTHON := $(WINDOWS)/prefix/drive_c/python$(WINDOWS_VERSION)
WINDOWS_TESTS ?= tests/cli tests/lsp tests/source
WINE_BINARY := /usr/lib/wine/wine64
WINE := WINEPREFIX=$(WINDOWS)/prefix WINEDEBUG=-all WINEDLLOVERRIDES='mscoree=;mshtml=;winedbg.exe=' LC_ALL=C.UTF-8 \
	$(WINE_BINARY)

.PHONY: test-windows

# Under Wine, Python can use pipes as its standard streams, but not files.
test-windows: SHELL := bash -o pipefail
test-windows: $(WINDOWS_PYTHON)/.installed
	$(WINE) $(WINDOWS_PYTHON)/python.exe -m pytest -p no:cacheprovider --timeout 600 $(WINDOWS_TESTS) </dev/null 2>&1 | cat

$(WINE_BINARY):
	@if [ "$$(id -u)" = 0 ]; then apt-get update -qq && apt-get install -qq --yes --no-install-recommends wine wine64; \
	else echo "Install Debian's wine64, or name Wine's loader in WINE_BINARY." >&2; exit 1; fi

$(WINDOWS)/prefix/system.reg: | $(WINE_BINARY)
	mkdir -p $(WINDOWS)
	$(WINE) wineboot --init
	$(WINE) winecfg -v win10

$(WINDOWS_PYTHON)/python.exe: | $(WINDOWS)/prefix/system.reg
	$(CONDA_CREATE) $(WINDOWS_PYTHON) --platform win-64 python=$(WINDOWS_VERSION)
	rm -rf $(WINDOWS_PYTHON)/lib  # Windows would take it for Lib

$(WINDOWS_PYTHON)/.installed: pyproject.toml | $(WINDOWS_PYTHON)/python.exe $(INSTALLED)
	$(PYTHON) -m uv pip install --quiet --target $(WINDOWS_PYTHON)/Lib/site-packages --only-binary :all: \
		--python-version $(WINDOWS_VERSION) --python-platform x86_64-pc-windows-msvc \
		-r pyproject.toml hypothesis markdown-it-py pytest pytest-lsp pytest-timeout pyyaml
	echo 'Z:$(CURDIR)/server' > $(WINDOWS_PYTHON)/Lib/site-packages/gradguard.pth
	touch $@
