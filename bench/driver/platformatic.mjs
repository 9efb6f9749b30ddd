// Starts Platformatic DB with the settings in the working folder.
import { create } from "@platformatic/db";
import { cwd } from "node:process";

const app = await create(cwd(), `${cwd()}/platformatic.json`, { isProduction: true, isEntrypoint: true });
// In a container it would listen on every address, whatever the settings say.
await app.updateContext({ serverConfig: { hostname: "127.0.0.1" } });
await app.start({ listen: true });
