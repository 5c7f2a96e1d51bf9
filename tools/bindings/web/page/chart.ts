const MARGIN = { right: 8, top: 10, bottom: 24 };
const LABEL_GAP = 8;
const GRID_LINES = 4;

/** The loss of each step as a faint line, and its running mean as a bold one. */
export class LossChart {
  private losses: number[] = [];
  private totalSteps = 0;
  private frame = 0;

  constructor(private readonly canvas: HTMLCanvasElement) {
    new ResizeObserver(() => this.drawSoon()).observe(canvas);
  }

  clear(): void {
    this.losses = [];
    this.drawSoon();
  }

  add(loss: number, totalSteps: number): void {
    if (Number.isFinite(loss)) this.losses.push(loss);
    this.totalSteps = totalSteps;
    this.drawSoon();
  }

  private drawSoon(): void {
    cancelAnimationFrame(this.frame);
    this.frame = requestAnimationFrame(() => this.draw());
  }

  private draw(): void {
    const [canvas, losses] = [this.canvas, this.losses];
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    const pen = canvas.getContext("2d") as CanvasRenderingContext2D;
    pen.scale(devicePixelRatio, devicePixelRatio);
    const style = getComputedStyle(canvas);

    const gap = roundedUp((losses.reduce((a, b) => Math.max(a, b), 0) || 1) / GRID_LINES);
    const labels = Array.from({ length: GRID_LINES + 1 }, (_, line) => `${Number((line * gap).toPrecision(3))}`);
    pen.font = `11px ${style.fontFamily}`;
    const left = Math.ceil(Math.max(...labels.map((label) => pen.measureText(label).width))) + LABEL_GAP;
    const x = (step: number) => left + (step / Math.max(this.totalSteps - 1, 1)) * (width - left - MARGIN.right);
    const y = (loss: number) => MARGIN.top + (1 - loss / (gap * GRID_LINES)) * (height - MARGIN.top - MARGIN.bottom);
    pen.fillStyle = style.borderColor;
    pen.textAlign = "right";
    for (const [line, label] of labels.entries()) {
      pen.globalAlpha = 0.2;
      pen.fillRect(left, Math.round(y(line * gap)), width - left - MARGIN.right, 1);
      pen.globalAlpha = 1;
      pen.fillText(label, left - LABEL_GAP, y(line * gap) + 4);
    }
    if (losses.length === 0) return;
    pen.fillText(`step ${this.totalSteps}`, width - MARGIN.right, height - 4);

    const plot = (values: number[], lineWidth: number, globalAlpha: number) => {
      Object.assign(pen, { lineWidth, globalAlpha, strokeStyle: style.color, lineJoin: "round" });
      pen.beginPath();
      for (const [step, value] of values.entries()) pen.lineTo(x(step), y(value));
      pen.stroke();
    };
    plot(losses, 1, 0.3);
    let mean = 0;
    const means = losses.map((loss, step) => {
      mean += (loss - mean) / Math.min(step + 1, 5);
      return mean;
    });
    plot(means, 2.5, 1);
  }
}

/** To a number that reads well on an axis. */
function roundedUp(value: number): number {
  const unit = 10 ** Math.floor(Math.log10(value));
  return ([1, 1.5, 2, 2.5, 3, 4, 5].find((factor) => factor * unit >= value) ?? 10) * unit;
}
