// The GPU view: the fleet, or one device's charts. A drag across a chart leads to the code that kept the GPU waiting.
import { Blank, WayOut } from "../../components/blank";
import { Loaded, useLoaded } from "../../components/loaded";
import { call, type Query } from "../../data/api";
import { fixedRange, type Span } from "../../view/range";
import { linkTo } from "../../view/view";
import { defineView, type ViewProps } from "../definition";
import type { Gpus } from "./api";
import { Fleet, Holders, Totals, Troubles } from "./fleet";
import { PlotCard } from "./plot-card";
import { DEVICE_PLANS, INFERENCE_PLANS, loadPlots, loadTracedPlot, type Plot } from "./plots";
import { deepestDip, modelOf, nameOf, neighboursOf } from "./readings";
import "./gpus.css";

const FIELDS = ["gpu", "sort"] as const;
const FLEET_POINTS = 60;
const DEVICE_POINTS = 180;

type Props = ViewProps<(typeof FIELDS)[number]>;

const getGpus = (query: Query, points: number, signal: AbortSignal) =>
  call<Gpus>("gpus", { ...query, points }, { signal });

const idleLink = ({ view }: Props, where: string, span?: Span) =>
  linkTo(view, "flame", { type: "gpu-idle", where, ...(span && fixedRange(span)) });

function Plots({ title, plots, onSelect }: { title?: string; plots: Plot[]; onSelect: (span: Span) => void }) {
  if (plots.length === 0) return null;
  return (
    <>
      {title && <h2>{title}</h2>}
      <div class="plots">
        {plots.map((plot) => (
          <PlotCard key={plot.title} plot={plot} onSelect={onSelect} />
        ))}
      </div>
    </>
  );
}

async function loadDevice(query: Query, signal: AbortSignal) {
  const [reply, plots] = await Promise.all([
    getGpus(query, DEVICE_POINTS, signal),
    loadPlots(DEVICE_PLANS, query, signal),
  ]);
  const gpu = reply.gpus.find(({ selector }) => selector === query.where) ?? reply.gpus[0];
  if (!gpu) return null;
  const inference =
    gpu.holders.length > 0 ? await loadPlots(INFERENCE_PLANS, { ...query, where: neighboursOf(gpu) }, signal) : [];
  if (gpu.source !== "traced") return { gpu, dip: deepestDip(gpu.utilizations, reply), plots, inference };
  const traced = await loadTracedPlot(gpu, query, signal);
  return { gpu, dip: deepestDip(traced.lines[0]?.values ?? [], traced), plots: [traced], inference };
}

function Device(props: Props) {
  const { view, navigate, revision } = props;
  const query = { ...props.query, type: "", where: view.gpu };
  const loading = useLoaded((signal) => loadDevice(query, signal), query, revision);
  const onSelect = (span: Span) => (location.hash = idleLink(props, view.gpu, span));
  const back = () => navigate({ gpu: "" });
  return (
    <Loaded loading={loading} onReset={back}>
      {(device) =>
        device ? (
          <>
            <div class="device-heading">
              <a href={linkTo(view, "gpus")}>All GPUs</a> ›<h2>{nameOf(device.gpu)}</h2>
              <span class="muted">{[modelOf(device.gpu), "held by"].filter(Boolean).join(", ")}</span>
              <Holders gpu={device.gpu} />
              <Troubles gpu={device.gpu} />
            </div>
            <div class="device-heading">
              <span class="muted">Drag over a dip to see what kept it waiting, or open the idle flamegraph of</span>
              {device.dip && (
                <a class="button small" href={idleLink(props, view.gpu, device.dip)}>
                  The deepest dip
                </a>
              )}
              <a class="button small" href={idleLink(props, view.gpu)}>
                The whole range
              </a>
            </div>
            <div class="scrolled" tabIndex={0} role="region" aria-label="Charts">
              <Plots plots={device.plots} onSelect={onSelect} />
              <Plots title="Inference beside this GPU" plots={device.inference} onSelect={onSelect} />
            </div>
          </>
        ) : (
          <Blank title="Nothing is known of this GPU in this range">
            <WayOut onClick={back}>Show all GPUs</WayOut>
          </Blank>
        )
      }
    </Loaded>
  );
}

function NoGpus({ view, navigate, status }: Props) {
  return (
    <Blank title="No GPUs in this selection">
      <p>
        {status.source === "server"
          ? "An agent reports each GPU that NVIDIA's driver shows it. On a node that has one, kernlight doctor says what is missing."
          : "These files hold neither GPU metrics nor GPU work."}
      </p>
      {(view.where || view.from || view.to) && (
        <WayOut onClick={() => navigate({ where: "", from: "", to: "" })}>Reset the filter and the range</WayOut>
      )}
    </Blank>
  );
}

function All(props: Props) {
  const { view, navigate, revision } = props;
  const query = { ...props.query, type: "" };
  const loading = useLoaded(
    (signal) => Promise.all([getGpus(query, FLEET_POINTS, signal), loadPlots(INFERENCE_PLANS, query, signal)]),
    query,
    revision,
  );
  return (
    <Loaded loading={loading} onReset={() => navigate({ where: "", from: "", to: "" })}>
      {([fleet, inference]) =>
        fleet.gpus.length + inference.length === 0 ? (
          <NoGpus {...props} />
        ) : (
          <div class="scrolled">
            <Totals gpus={fleet.gpus} />
            <Fleet
              fleet={fleet}
              linkTo={({ selector }) => linkTo(view, "gpus", { gpu: selector })}
              sort={view.sort || "gpu"}
              onSort={(sort) => navigate({ sort }, { replace: true })}
            />
            <Plots
              title="Inference"
              plots={inference}
              onSelect={(span) => (location.hash = idleLink(props, view.where, span))}
            />
          </div>
        )
      }
    </Loaded>
  );
}

export const gpusView = defineView({
  name: "gpus",
  title: "GPUs",
  fields: FIELDS,
  controls: ["filter", "range"],
  isListed: ({ source, types }) => source === "server" || types.some(({ name }) => name === "gpu"),
  Component: (props) => (props.view.gpu ? <Device {...props} /> : <All {...props} />),
});
