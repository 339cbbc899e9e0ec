import { Handle, type Node, type NodeProps, Position } from "@xyflow/react";
import { memo } from "react";
import { Icon } from "../Icon";
import { type Part, type Severity, isNode } from "../protocol";
import { Marks } from "./Marks";

export type PartNodeType = Node<{
  part: Part;
  severity?: Severity;
  /** While a connection is being drawn: why it cannot end here, or null if it can. */
  reason?: string | null;
}>;

export const PartNode = memo(
  function PartNode({ data: { part, severity, reason } }: NodeProps<PartNodeType>) {
    const [, , width, height] = part.box;
    const offer = reason === undefined ? "" : reason ? "tv-barred" : "tv-welcoming";
    return (
      <div
        className={`tv-part tv-${part.kind} ${offer}`}
        title={part.description}
        data-node={part.name}
      >
        <svg className="tileviz-picture" width={width} height={height} aria-hidden>
          <Marks svg={part.marks} />
        </svg>
        {isNode(part) && part.kind !== "input" && (
          <Handle
            type="target"
            position={Position.Left}
            className={part.inputs.length || part.copies[0] ? "tv-taken" : ""}
          />
        )}
        {isNode(part) && part.kind !== "output" && (
          <Handle
            type="source"
            position={Position.Right}
            className={part.outputs.length || part.copies[1] ? "tv-taken" : ""}
          />
        )}
        {severity && (
          <span className={`tv-badge tv-${severity}`} role="img" aria-label={severity}>
            <Icon name={severity} />
          </span>
        )}
      </div>
    );
  },
  ({ data: a }, { data: b }) =>
    a.part === b.part && a.severity === b.severity && a.reason === b.reason,
);
