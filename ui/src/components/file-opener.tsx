// Opens files that are dropped anywhere on the page or chosen with its button, and closes them or a capture again.
import { useRef, useState } from "preact/hooks";
import { asApiError } from "../data/api";
import { isOpenedFile, openFiles } from "../data/files";
import { printable } from "../text/names";
import { formatView, type View } from "../view/view";
import { useWindowEvent } from "./hooks";
import { Icon } from "./widgets";

const hasFiles = (event: DragEvent) => event.dataTransfer?.types.includes("Files") ?? false;

export function FileOpener() {
  const chooser = useRef<HTMLInputElement>(null);
  const [isOver, setIsOver] = useState(false);
  const [state, setState] = useState<{ opening?: string; problem?: string }>({});
  const open = (list: FileList | null | undefined) => {
    if (!list?.length || state.opening) return;
    openFiles([...list], (file) => setState({ opening: file.name })).then(
      (capture) => {
        setState({});
        location.hash = formatView({ capture });
      },
      (error: unknown) => setState({ problem: asApiError(error).message }),
    );
  };
  useWindowEvent("dragover", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    setIsOver(true);
  });
  useWindowEvent("dragleave", (event) => event.relatedTarget ?? setIsOver(false));
  useWindowEvent("drop", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    setIsOver(false);
    open(event.dataTransfer?.files);
  });
  const choose = ({ currentTarget }: { currentTarget: HTMLInputElement }) => {
    open(currentTarget.files);
    currentTarget.value = "";
  };
  return (
    <>
      <button class="button quiet small" title="Or drop files on the page" onClick={() => chooser.current?.click()}>
        Open files…
      </button>
      <input ref={chooser} type="file" multiple hidden onChange={choose} />
      {isOver && (
        <div class="drop-target">
          Drop recordings, traces or profiles to open them. They are not added to the store.
        </div>
      )}
      {state.opening && (
        <p class="toast" role="status">
          Opening {printable(state.opening)}…
        </p>
      )}
      {state.problem && (
        <p class="toast failed" role="alert">
          <span>
            <b>Nothing was opened.</b> {printable(state.problem)}
          </span>
          <button class="button small" onClick={() => setState({})}>
            Dismiss
          </button>
        </p>
      )}
    </>
  );
}

/** The capture, or the opened files, that every view is showing. */
export function OpenSource({ view: { capture }, files }: { view: View; files: string[] }) {
  const isFiles = isOpenedFile(capture);
  return (
    <span class="chip source" title={files.map(printable).join("\n")}>
      {!isFiles && "Capture"} <b>{printable(isFiles ? files.join(", ") : capture)}</b>
      <a href={isFiles ? "#" : "#view=captures"} aria-label={isFiles ? "Close the files" : "Close the capture"}>
        <Icon name="close" />
      </a>
    </span>
  );
}
