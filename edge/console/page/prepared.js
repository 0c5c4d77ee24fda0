import { api } from "/shared/api.js";

/** Resolves to the address of a recording in that form. Each request waits a little for it. */
export async function prepared(name, form) {
  for (;;) {
    const { url } = await api("prepare_download", { name, form });
    if (url) return url;
  }
}
