// Runs an unpacked extension against a stand-in for VS Code, and prints what it launches and with which adapter.
"use strict";

const Module = require("module");
const folder = process.argv[2];
const { contributes } = require(`${folder}/package.json`);
const commands = {};
const factories = {};

const vscode = {
  DebugAdapterExecutable: class {
    constructor(command, args) {
      this.words = [command, ...args];
    }
  },
  commands: { registerCommand: (name, run) => (commands[name] = run) },
  workspace: {
    getWorkspaceFolder: () => undefined,
    getConfiguration: (section) => ({ get: (name) => contributes.configuration.properties[`${section}.${name}`].default }),
  },
  debug: {
    registerDebugAdapterDescriptorFactory: (type, factory) => (factories[type] = factory),
    startDebugging(workspaceFolder, configuration) {
      console.log(JSON.stringify(configuration));
      console.log(JSON.stringify(factories[configuration.type].createDebugAdapterDescriptor({ workspaceFolder }).words));
    },
  },
};

const load = Module._load;
Module._load = (name, ...rest) => (name === "vscode" ? vscode : load(name, ...rest));
require(folder).activate({ subscriptions: [] });
commands[contributes.commands[0].command]({ fsPath: "/a/crash.dump" });
