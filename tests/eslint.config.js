// Lint rules for the TypeScript checks and the browser scripts. Paths are relative to the repository's root.

import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import typescript from "typescript-eslint";

export default defineConfig(
  js.configs.recommended,
  {
    files: ["**/*.ts"],
    extends: [typescript.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
  },
  {
    files: ["server/assets/**/*.js"],
    // tsc knows the browser's globals, and refuses any other name.
    rules: { "no-undef": "off" },
  },
);
