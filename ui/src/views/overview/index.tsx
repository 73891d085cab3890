// The overview: what is wrong, who uses the machines, and a live flamegraph.
import type { Top } from "../../data/api";
import { formatShare } from "../../text/amounts";
import { formatPlace, nameWithin, printable, shortPlace } from "../../text/names";
import { typeTitle } from "../../text/types";
import { linkTo } from "../../view/view";
import { defineView, type ViewProps } from "../definition";
import { isFunction } from "../flame/actions";
import { Explorer, useSnapshot } from "../flame/explorer";
import { FLAME_FIELDS, functionFields, SHAPE_FIELDS, type FlameField } from "../flame/fields";
import { Collection } from "./collection";
import { Findings } from "./findings";
import "./style.css";
import { Workloads } from "./workloads";

const FUNCTIONS = 8;

function TopFunctions({ top, type, view }: ViewProps<FlameField> & { top: Top; type: string }) {
  const shape = Object.fromEntries(SHAPE_FIELDS.map((field) => [field, view[field]]));
  return (
    <section class="panel card" aria-label="Top functions">
      <h2>
        Top functions <span class="muted">{typeTitle(type)}, self</span>
      </h2>
      <table class="figures">
        <tbody>
          {top.functions
            .filter((entry) => entry.self > 0 && isFunction(entry))
            .slice(0, FUNCTIONS)
            .map((entry) => (
              <tr>
                <td class="clipped" title={`${printable(entry.name)}\n${formatPlace(entry)}`}>
                  <a
                    class="function"
                    href={linkTo(view, "flame", { ...shape, mode: "function", ...functionFields(entry) })}
                  >
                    {nameWithin(entry.name, 34)}
                  </a>{" "}
                  {entry.line > 0 && <span class="muted">{shortPlace(entry)}</span>}
                </td>
                <td class="number barred" style={{ "--part": entry.self / top.total }}>
                  {formatShare(entry.self, top.total)}
                </td>
              </tr>
            ))}
        </tbody>
      </table>
    </section>
  );
}

function Overview(props: ViewProps<FlameField | "by">) {
  const { status } = props;
  const snapshot = useSnapshot(props);
  const shown = snapshot.outdated && snapshot.error ? undefined : snapshot.value;
  return (
    <div class="overview">
      <div class="cards">
        <Collection {...props} losses={shown?.losses} />
        {status.batches > 0 && <Workloads {...props} />}
        {status.batches > 0 && <Findings {...props} />}
        {shown && "top" in shown.content && <TopFunctions {...props} top={shown.content.top} type={shown.query.type} />}
      </div>
      <div class="picture">
        <Explorer {...props} snapshot={snapshot} isCompact />
      </div>
    </div>
  );
}

export const overviewView = defineView({
  name: "overview",
  title: "Overview",
  fields: [...FLAME_FIELDS, "by"],
  controls: ["type", "filter", "range"],
  Component: Overview,
});
