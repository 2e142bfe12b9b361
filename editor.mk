# The VS Code extension, and the tests in real editors. The Makefile includes this file.

EDITORS := $(CURDIR)/build/editor
NODE_MODULES := node_modules/.package-lock.json
CONDA_CREATE := micromamba create --yes --quiet --override-channels --channel conda-forge --prefix

.PHONY: extension check-client test-editor chromium

# `make extension TARGET=win32-x64` builds for another platform; client/build_vsix.py lists them.
extension: $(INSTALLED) $(NODE_MODULES)
	$(PYTHON) client/build_vsix.py $(if $(TARGET),--target $(TARGET))

check-client: $(NODE_MODULES)
	node_modules/.bin/tsc --project client

test-editor: $(INSTALLED) $(NODE_MODULES) $(EDITORS)/code-server/bin/code-server $(EDITORS)/nvim/bin/nvim chromium
	$(PYTHON) client/build_vsix.py --for-tests $(EDITORS)/gradguard.vsix
	node --test --test-concurrency=1 --test-reporter=spec tests/editor/*.test.mjs

$(NODE_MODULES): package-lock.json
	npm ci --ignore-scripts

$(EDITORS)/code-server/bin/code-server:
	$(CONDA_CREATE) $(EDITORS)/code-server code-server=4.114.0

$(EDITORS)/nvim/bin/nvim:
	$(CONDA_CREATE) $(EDITORS)/nvim 'nvim>=0.11'

chromium:
	@command -v chromium >/dev/null || if [ "$$(id -u)" = 0 ]; then \
		apt-get update -qq && apt-get install -qq --yes --no-install-recommends chromium fonts-dejavu-core; \
	else echo "Install Chromium, so that \`chromium\` is on PATH." >&2; exit 1; fi
