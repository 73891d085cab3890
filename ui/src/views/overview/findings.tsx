// What `kernlight why` says, each with a link to its line.
import { Loaded, useLoaded } from "../../components/loaded";
import { call, type Frame } from "../../data/api";
import { countOf, formatAmount, formatShare } from "../../text/amounts";
import { formatPlace, nameWithin, printable, shortPlace } from "../../text/names";
import { narrowed } from "../../view/selector";
import { linkTo, type View } from "../../view/view";
import type { ViewProps } from "../definition";
import { functionFields } from "../flame/fields";

interface Place {
  frame: Frame | null;
}

interface Finding {
  kind: string;
  title: string;
  time_ns: number;
  share: number;
  job: string | null;
  rank: string | null;
  detail: string;
  advice: string;
  places: Place[];
}

interface Hang {
  job: string | null;
  groups: { ranks: string[]; count: number; differs: boolean; state: string; stuck_ns: number; place: Place | null }[];
  more: number;
}

interface Why {
  window_ns: number;
  busy_ns: number;
  idle_ns: number;
  findings: Finding[];
  hangs: Hang[];
  more: number;
  why_empty?: string;
}

// The type whose stacks hold a finding's places, where that is not idle time.
const TYPES_OF_KINDS = new Map([
  ["straggler", "gpu"],
  ["exposed-collectives", "gpu-exposed"],
  ["pageable-copies", "gpu"],
  ["sync-in-loop", "gpu-sync"],
]);
// These come from metrics: they need no tracing, and have no stacks.
const KINDS_FROM_METRICS = ["thermal-throttling", "power-throttling", "idle-memory"];
const RANKS_NAMED = 6;

interface PlaceProps {
  view: View;
  type: string;
  labels: Record<string, string | null>;
  frame: Frame | null | undefined;
}

function PlaceLink({ view, type, labels, frame }: PlaceProps) {
  const fields = {
    type,
    where: narrowed(view.where, labels),
    ...(frame && { mode: "function", ...functionFields(frame) }),
  };
  const place = frame?.file && frame.kind !== "gpu" ? `${shortPlace(frame)} in ` : "";
  return (
    <a class="place clipped" href={linkTo(view, "flame", fields)} title={frame ? formatPlace(frame) : undefined}>
      {frame ? place + nameWithin(frame.name, 30) : "See the stacks"}
    </a>
  );
}

function HangItem({ hang: { job, groups, more }, view }: { hang: Hang; view: View }) {
  return (
    <li class="finding hang">
      <h3>Hung{job && `: job ${printable(job)}`}</h3>
      {groups.map(({ ranks, count, differs, state, stuck_ns, place }) => (
        <>
          <p>
            {ranks.length > 0 && ranks.length <= RANKS_NAMED
              ? printable(`${ranks.length > 1 ? "Ranks" : "Rank"} ${ranks.join(", ")}`)
              : countOf(count, "process", "processes")}
            : {state}
            {stuck_ns > 0 && ` for ${formatAmount(stuck_ns, "nanoseconds")}`}. {differs && <b>Start here.</b>}
          </p>
          <PlaceLink view={view} type="stalled" labels={{ job }} frame={place?.frame} />
        </>
      ))}
      {more > 0 && <p class="muted">And {countOf(more, "more group")}.</p>}
    </li>
  );
}

function FindingItem({ finding, why, view }: { finding: Finding; why: Why; view: View }) {
  const { kind, title, time_ns, share, job, rank, detail, advice, places } = finding;
  const link = { view, type: TYPES_OF_KINDS.get(kind) ?? "gpu-idle", labels: { job, rank } };
  return (
    <li class="finding">
      <h3>
        <span>
          {printable(title)} {job && <span class="muted">· {printable(job)}</span>}
        </span>
        <span title={`${formatAmount(time_ns, "nanoseconds")} of GPU time`}>{formatShare(share, 1)}</span>
      </h3>
      {KINDS_FROM_METRICS.includes(kind) ? (
        <a class="place" href={linkTo(view, "gpus", { where: narrowed(view.where, { job }) })}>
          See its GPUs
        </a>
      ) : (
        (places.length > 0 ? places : [{ frame: null }]).map(({ frame }) => <PlaceLink {...link} frame={frame} />)
      )}
      <details open={finding === why.findings[0]}>
        <summary>What to try</summary>
        <p>{printable(detail)}</p>
        <p>{printable(advice)}</p>
      </details>
    </li>
  );
}

const hasNothing = ({ why_empty, hangs, findings }: Why) => Boolean(why_empty) && hangs.length + findings.length === 0;

function Diagnosis({ why, view }: { why: Why; view: View }) {
  const { window_ns, busy_ns, idle_ns, hangs, findings, more } = why;
  if (hasNothing(why))
    return (
      <p class="muted">
        No GPU time was recorded here. <a href={linkTo(view, "flame", { type: "gpu" })}>How to get some</a>
      </p>
    );
  return (
    <>
      {window_ns > 0 && (
        <div class="busy" style={{ "--part": busy_ns / window_ns }}>
          <span>
            <b>{formatShare(busy_ns, window_ns)}</b> busy
          </span>
          <span>
            <b>{formatShare(idle_ns, window_ns)}</b> idle of {formatAmount(window_ns, "nanoseconds")}
          </span>
        </div>
      )}
      <ul>
        {hangs.map((hang) => (
          <HangItem hang={hang} view={view} />
        ))}
        {findings.map((finding) => (
          <FindingItem {...{ finding, why, view }} />
        ))}
      </ul>
      {findings.length + hangs.length === 0 && (
        <p class="muted">Nothing large found: no cause takes 5% of a job's GPU time.</p>
      )}
      {more > 0 && <p class="muted">And {countOf(more, "smaller finding")}: narrow the filter.</p>}
    </>
  );
}

export function Findings({ view, query, status, revision }: ViewProps) {
  const asked = { ...query, type: "" };
  const loading = useLoaded((signal) => call<Why>("why", asked, { signal }), asked, revision);
  const isEmpty = loading.value && hasNothing(loading.value);
  const isTraced = status.types.some(({ name }) => name === "gpu" || name === "gpu-idle");
  if (!isTraced && isEmpty !== false) return null;
  return (
    <section class={`panel card findings ${isEmpty ? "none" : ""}`} aria-label="Findings">
      <h2>Why the GPU waits</h2>
      <Loaded loading={loading}>{(why) => <Diagnosis why={why} view={view} />}</Loaded>
    </section>
  );
}
