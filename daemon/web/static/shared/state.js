// What the whole page knows. Whoever changes it, or a view's own state, calls `redraw`.

const NOTICE_MS = 8000;

export const state = {
  status: null,
  summary: null,
  locked: false, // reading needs a login
  loggingIn: false,
  notice: null,
};

export const redraw = () => dispatchEvent(new Event("redraw"));
export const reload = () => dispatchEvent(new Event("reload"));

export function update(changes) {
  Object.assign(state, changes);
  redraw();
}

/** Good news goes by itself, and a failure stays until it is closed. */
export function notify(words, failed = false) {
  const notice = { words, failed };
  update({ notice });
  if (!failed) setTimeout(() => state.notice === notice && update({ notice: null }), NOTICE_MS);
}

/** Do something that the user asked for, and say how it went. Gives whether it worked. */
export async function attempt(work) {
  try {
    const said = await work();
    if (said) notify(said);
    else if (state.notice?.failed) update({ notice: null });
    return true;
  } catch (error) {
    if (error.status === 401) update({ loggingIn: true });
    else notify(error.message, true);
    return false;
  } finally {
    reload();
  }
}
