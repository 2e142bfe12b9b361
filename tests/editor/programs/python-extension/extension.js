// The part of the Python extension's API that gradguard uses. The setting `python.selected` is the user's choice.

const vscode = require("vscode");

exports.activate = () => ({
  environments: {
    known: [],
    getActiveEnvironmentPath: () => ({ path: vscode.workspace.getConfiguration("python").get("selected") }),
    resolveEnvironment: async ({ path }) => ({ executable: { uri: vscode.Uri.file(path) } }),
    onDidChangeActiveEnvironmentPath: (listener) =>
      vscode.workspace.onDidChangeConfiguration((change) => change.affectsConfiguration("python") && listener()),
  },
});
